from oddspot_cli.main import main

main(prog_name="oddspot")
