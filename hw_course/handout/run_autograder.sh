#!/usr/bin/env bash
# Gradescope runs this for each submission, from beside source/, submission/ and results/.
set -e
cd "$(dirname "$0")"

# These results stand until the grader writes its own, which it does again after each exercise.
mkdir -p results
echo '{"score": 0, "output": "The autograder stopped before it had marked your work. Tell your instructor."}' \
    >results/results.json

source source/kit/scripts/environment.sh
use_environment kernel-homework
"$python" -P -m hw_course.grade.gradescope submission results/results.json source/kit/course.toml ||
    echo "The grader stopped early, with status $?. The results so far stand."
