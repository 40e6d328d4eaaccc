from hw_course.cli import main

main()
