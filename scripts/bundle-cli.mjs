// Node spends over half a millisecond on each module that it loads, which is most of a short command.
// So this replaces the compiled command line with a bundle, in chunks that follow its dynamic imports.
import { isAbsolute } from "node:path";
import { build } from "rolldown";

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
