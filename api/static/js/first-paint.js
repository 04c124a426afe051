// Not a module, so that it runs before anything is painted in the other theme.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
