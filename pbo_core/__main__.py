from pbo_core.cli import run_cli

run_cli()
