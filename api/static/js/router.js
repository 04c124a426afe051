// Addresses. The server gives the same page for each, so any of them can be shared or reloaded.

export function navigate(path) {
  if (path !== location.pathname) history.pushState(null, "", path);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Call `show(path)` now and at every change of address. */
export function route(show) {
  addEventListener("popstate", () => show(location.pathname));
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const plain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!link || !plain || event.defaultPrevented || link.origin !== location.origin) return;
    if (link.hash) {
      event.preventDefault();
      document.getElementById(link.hash.slice(1))?.focus();
    } else if (/^\/(stats|runs\/[^/]+)?$/.test(link.pathname)) {
      event.preventDefault();
      navigate(link.pathname);
    }
  });
  show(location.pathname);
}
