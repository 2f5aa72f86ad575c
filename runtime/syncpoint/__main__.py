from syncpoint.cli import main

main()
