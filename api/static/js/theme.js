// Light or dark: the system's choice, until a person makes another.

import { iconButton } from "./parts.js";

const root = document.documentElement;
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function themeButton() {
  return iconButton("theme", "Switch between light and dark", () => {
    const theme = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    root.dataset.theme = theme === system() ? "" : theme;
    localStorage.setItem("theme", root.dataset.theme);
  });
}
