// The message at the top of the page.

export function warn(message) {
  const alert = document.getElementById("alert");
  alert.textContent = message ?? "";
  alert.hidden = !message;
}
