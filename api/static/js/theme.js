// Light or dark: the system's choice, until a person makes another.

import { iconButton } from "./parts.js";

const root = document.documentElement;
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

function apply() {
  root.dataset.theme = localStorage.getItem("theme") ?? "";
}

export function themeButton() {
  apply();
  return iconButton("theme", "Switch between light and dark", () => {
    const theme = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    if (theme === system()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    apply();
  });
}
