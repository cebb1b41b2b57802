"""`Authorization: Token ...` for the API."""

from typing import Any

from django.utils import timezone
from rest_framework import exceptions
from rest_framework.authentication import TokenAuthentication
from rest_framework.permissions import SAFE_METHODS

from oscweb.accounts.models import Token, User, digest_of


class HashedTokenAuthentication(TokenAuthentication):
    def authenticate(self, request: Any) -> tuple[User, Token] | None:
        found = super().authenticate(request)
        # A view that answers a POST without storing anything says so with `changes_nothing = True`.
        harmless = request.method in SAFE_METHODS or getattr(request.parser_context["view"], "changes_nothing", False)
        if found and found[1].read_only and not harmless:
            raise exceptions.PermissionDenied("This token is read-only.")
        return found

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = Token.objects.select_related("user").filter(digest=digest_of(key), user__is_active=True).first()
        if token is None:
            raise exceptions.AuthenticationFailed("The token is unknown or has been revoked.")
        if token.last_used_on != timezone.localdate():
            Token.objects.filter(pk=token.pk).update(last_used_on=timezone.localdate())
        return token.user, token
