// Show the table that board.py made, and tell it which cell, row or column is clicked.
export default function ({ data, parentElement, setTriggerValue }) {
  const board = parentElement.querySelector("section") ?? parentElement.appendChild(document.createElement("section"));
  const focused = [...board.querySelectorAll("button")].indexOf(document.activeElement);
  board.innerHTML = data;
  board.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  board.onclick = ({ target }) => {
    if (target.matches("button")) setTriggerValue("clicked", { ...target.dataset });
  };
}
