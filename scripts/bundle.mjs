import { copyFileSync, readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { build } from "rolldown";

// Node spends over half a millisecond on each module that it loads, which is most of a short command.
// So this replaces the compiled command line with a bundle, in chunks that follow its dynamic imports.
await build({
  input: "./src/main/cli/main.ts",
  platform: "node",
  external: (id) => !id.startsWith(".") && !isAbsolute(id),
  // Every file lies two folders below `dist/`, which `describe-failure.ts` relies on.
  output: {
    dir: "dist/main",
    entryFileNames: "cli/main.js",
    chunkFileNames: "cli-chunks/[name].js",
  },
});

// The page is one script with Preact inside, whose licence must go with it.
await build({
  input: "./src/page/main.tsx",
  platform: "browser",
  tsconfig: "./src/page/tsconfig.json",
  output: {
    file: "dist/page/main.js",
    minify: true,
    postBanner: `/*! Includes Preact.\n${readFileSync("node_modules/preact/LICENSE", "utf8")}*/`,
  },
});
for (const name of ["index.html", "style.css"])
  copyFileSync(`src/page/${name}`, `dist/page/${name}`);
