from django.apps import AppConfig


class DemoConfig(AppConfig):
    name = "oscweb.demo"

    def ready(self) -> None:
        from oscweb.demo.project import continue_demo
        from oscweb.runs.extensions import on_success

        on_success(continue_demo)
