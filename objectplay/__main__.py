from objectplay.cli import main

main()
