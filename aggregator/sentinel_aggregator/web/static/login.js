// Logs in with a link that ends in #token=TOKEN. A browser sends no fragment, so no server logs it.
function logInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("login");
  form.elements.token.value = token;
  form.submit();
}

logInByLink();
// A tab that is already at this page does not load it again for a new fragment.
addEventListener("hashchange", logInByLink);
