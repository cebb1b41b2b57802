from rest_framework.routers import SimpleRouter

from oscweb.accounts import api

router = SimpleRouter()
router.register("projects", api.Projects, "api-project")
router.register("members", api.Members, "api-member")
router.register("invitations", api.Invitations, "api-invitation")
router.register("tokens", api.Tokens, "api-token")

urlpatterns = router.urls
