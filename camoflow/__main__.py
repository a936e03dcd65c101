from camoflow.flows.cli.main import main

main()
