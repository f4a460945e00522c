from tfagents_lite.commands.cli import main

if __name__ == "__main__":
    main()
