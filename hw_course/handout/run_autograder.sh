#!/usr/bin/env bash
# Gradescope runs this for each submission, from beside source/, submission/ and results/.
set -e
cd "$(dirname "$0")"

# These results stand unless the grader finishes, so that even a kill leaves some.
mkdir -p results
echo '{"score": 0, "output": "The autograder stopped before it had marked your work. Tell your instructor."}' \
    >results/results.json

source source/kit/scripts/environment.sh
use_environment kernel-homework
"$python" -P -m hw_course.grade.gradescope submission results/finished.json source/kit/course.toml
mv results/finished.json results/results.json
