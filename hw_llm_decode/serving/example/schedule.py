"""The scheduler: decide who gets a seat, who is put back, and which prompts are read in this step.

Requests are served in the order of their arrival. The oldest request is never put back for another, so it finishes,
and no request waits for ever. After this function returns, the server decodes one token for each running request
whose prompt was read in an earlier step.

hw_llm_decode/serving/step.py lists what a `Step` can tell you, and what you can ask it to do.
The lesson is hw_course/lessons/serving/3-scheduling.md.
"""

from hw_llm_decode.serving.step import Step


def schedule(step: Step) -> None:
    # SOLUTION: make room. While the running requests need more pages than there are, put the youngest one back.
    while step.spare_pages < 0:
        step.put_back(step.running[-1])
    # END SOLUTION

    # SOLUTION: read as many tokens as you can, but at most `step.chunk` in all. Go on with the running requests first,
    # oldest first. Then admit waiting requests in their order, and read them too. Stop at the first that does not fit.
    room = step.chunk
    for request in step.running:
        if count := min(step.unread(request), room):
            step.read(request, count)
            room -= count

    for request in step.waiting:
        fits = room > 0 and step.free_seats > 0 and step.pages_needed(request) <= step.spare_pages
        if not fits or step.prefix_is_coming(request):
            break
        step.admit(request)
        count = min(step.unread(request), room)
        step.read(request, count)
        room -= count
    # END SOLUTION
