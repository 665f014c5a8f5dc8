from pointgit.cli.main import run

run()
