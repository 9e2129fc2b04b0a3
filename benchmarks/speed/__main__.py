from benchmarks.speed.timing import main

if __name__ == "__main__":
    main()
