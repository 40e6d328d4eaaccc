"""The worked answers of the speed track. An op that has no file here comes from `example`.

Each file stands alone, as a student's file does. The lessons are in `hw_course/lessons/speed/`.
"""
