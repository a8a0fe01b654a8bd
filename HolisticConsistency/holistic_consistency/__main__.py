from holistic_consistency.cli.main import main

main()
