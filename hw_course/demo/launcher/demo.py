"""streamlit run demo.py [-- --kernels DIR]"""

from hw_course.demo.app import main

main()
