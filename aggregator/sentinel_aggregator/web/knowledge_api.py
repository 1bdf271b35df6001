from litestar import Router


def router() -> Router:
    return Router("/", route_handlers=[])
