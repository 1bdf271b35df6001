// Logs in with a link that ends in #token=TOKEN. A browser sends no fragment, so no server logs it.
const linkedToken = new URLSearchParams(location.hash.slice(1)).get("token");
if (linkedToken) {
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("login");
  form.elements.token.value = linkedToken;
  form.submit();
}
