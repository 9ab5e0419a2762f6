// Makes dist/: the code in bundles, and the declarations of the public names alone.
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { build } from "rolldown";
import { rollup } from "rollup";
import { dts } from "rollup-plugin-dts";

const ENTRY_POINTS = ["index", "http", "net", "ssz", "testing", "module-store"];

/** The names are those that `workerPath` is given. */
const WORKERS = {
  "workers/network": "./src/workers/net/main.ts",
  "workers/module-store": "./src/workers/modules/store-thread/main.ts",
  "workers/module-process": "./src/workers/modules/process/main.ts",
  "workers/module-resolver": "./src/workers/modules/process/resolve-package.ts",
  "workers/module-watchdog": "./src/workers/modules/process/watchdog.ts",
  "workers/check-module-store": "./src/workers/modules/check-store.ts",
};

const external = (id) => !id.startsWith(".") && !isAbsolute(id);
const entryPoints = (pathOf) =>
  Object.fromEntries(ENTRY_POINTS.map((name) => [name, pathOf(name)]));

rmSync("dist", { recursive: true, force: true });

/** Plain JavaScript in about a hundred files, which took a quarter of a short command to load. */
const INLINED = [
  "@chainsafe/as-sha256",
  "@chainsafe/persistent-merkle-tree",
  "@chainsafe/ssz",
  "@noble/hashes",
];
const isInlined = (id) => INLINED.some((name) => `${id}/`.startsWith(`${name}/`));
const externalUnlessInlined = (id) => external(id) && !isInlined(id);

// Node spends over half a millisecond on each module that it loads, which is most of a short command.
// So the code is bundled, in chunks that follow its dynamic imports. A thread runs one of these
// sets. If they shared their chunks, it would have to load more and smaller ones.
const bundles = {
  // These hand SSZ values to the user's code, which must see the classes of the installed library.
  library: { input: entryPoints((name) => `./src/${name}.ts`), external },
  workers: { input: WORKERS, external },
  "workers/pool": {
    input: { "workers/pool": "./src/workers/pool-worker.ts" },
    external: externalUnlessInlined,
  },
  "main/cli": {
    input: {
      "main/cli/main": "./src/main/cli/main.ts",
      "main/cli/bench-import": "./src/main/testing/bench/import-child.ts",
    },
    external: externalUnlessInlined,
  },
};
for (const [folder, options] of Object.entries(bundles)) {
  const chunkFileNames = `${folder}/chunks/[name].js`;
  const output = { dir: "dist", chunkFileNames, comments: false };
  await build({ ...options, platform: "node", output });
}

function licenceOf(name) {
  const file = readdirSync(`node_modules/${name}`).find((each) => /^licen[cs]e/i.test(each));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
}
writeFileSync("dist/THIRD-PARTY-LICENSES", INLINED.map(licenceOf).join("\n\n"));

// The entry points share their declarations, so that a class is one type in all of them.
const declarations = await rollup({
  input: entryPoints((name) => `./build/src/${name}.d.ts`),
  external,
  plugins: [dts()],
});
await declarations.write({ dir: "dist", chunkFileNames: "types/[name].ts" });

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
