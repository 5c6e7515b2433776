import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vitepress";

const read = (file) => readFileSync(new URL(`../${file}`, import.meta.url), "utf8");
const pages = readdirSync(new URL("..", import.meta.url)).filter((file) => file.endsWith(".md") && file !== "index.md");
const item = (file) => ({ text: read(file).match(/^# (.*)/m)[1].replaceAll("`", ""), link: `/${file}` });

// The sidebar follows the sections of index.md. A page that it does not link yet comes last.
function sidebar() {
  const unlisted = new Set(pages);
  const groups = read("index.md").split(/^## /m).slice(1).map((section) => ({
    text: section.split("\n")[0],
    items: [...section.matchAll(/\]\(([\w-]+\.md)\)/g)].map((link) => link[1]).filter((file) => unlisted.delete(file)).map(item),
  }));
  return [...groups, { text: "More", items: [...unlisted].map(item) }].filter((group) => group.items.length > 0);
}

export default defineConfig({
  title: "Harness",
  description: "A reconciler for coding agents and scripts",
  themeConfig: { sidebar: sidebar(), search: { provider: "local" }, outline: [2, 3] },
  markdown: {
    // Braces are our placeholders. Neither attribute syntax nor Vue may take them for its own.
    attrs: { disable: true },
    config(md) {
      for (const rule of ["text", "code_inline"]) {
        const render = md.renderer.rules[rule];
        md.renderer.rules[rule] = (...args) => render(...args).replaceAll("{", "&#123;");
      }
    },
  },
  // The build fails unless these two pages render the warning about the fence.
  transformHtml(html, _, { page }) {
    if (page !== "configuration.md" && page !== "templates.md") return;
    const caution = html.match(/<div class="caution custom-block[^>]*>.*?<\/div>/s)?.[0] ?? "";
    for (const words of ["untrusted_inline", "prompt injection", "{{event.file}}"]) {
      if (!caution.includes(words)) throw new Error(`${page} renders no caution that says ${words}`);
    }
  },
});
