from camoflow.flows.cli import main

main()
