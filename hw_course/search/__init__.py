"""Find the wrong line of a kernel or a layer: try small edits of the student's code until one passes every case."""
