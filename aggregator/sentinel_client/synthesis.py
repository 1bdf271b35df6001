from sentinel_shared.terminal import Commands


def add_commands(commands: Commands) -> None:
    pass
