"""Read Kilo, which is OpenCode's first version under other names, and also sets OpenCode's variable."""

from pointgit.adapters.opencode import OpenCode


class Kilo(OpenCode):
    agent = "kilo"
    title = "Kilo"
    programs = ("kilo", "kilocode")
    folder = ".kilo"
    session_variable = ""
    pid_variable = "KILO_PID"


RUNTIME = Kilo()
