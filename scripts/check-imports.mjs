// Holds the source to its layers, and refuses circles of imports, those of types included.
import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";

/** Each folder of `src/main` imports only `src/shared` and the folders before it. */
const LAYERS = `
  telemetry files genesis pool backend store generate fork-choice chain ingest
  diagnostics gossip duties signing serve sync modules maintenance engine
  http net validator conformance cli`
  .trim()
  .split(/\s+/);

/** These use the engine through `src/index.ts` alone, as any other program does. */
const CLIENTS = ["http", "net", "validator", "cli"];
const OPEN_TO_CLIENTS = ["files", "generate", "conformance", ...CLIENTS];

const root = fileURLToPath(new URL("..", import.meta.url));
const layerOf = (path) => /^src\/main\/([^/]+)\//.exec(path)?.[1];

function mayImport(from, to) {
  if (!from.startsWith("src/") || to.startsWith("src/shared/")) return true;
  if (from.startsWith("src/shared/")) return false;
  const apart = ["src/workers/", "src/page/"].find((folder) => from.startsWith(folder));
  if (apart) return to.startsWith(apart);
  const [own, other] = [layerOf(from), layerOf(to)];
  // An entry point of the package may offer anything.
  if (!own) return true;
  if (CLIENTS.includes(own) && !OPEN_TO_CLIENTS.includes(other)) return to === "src/index.ts";
  return LAYERS.includes(other) && LAYERS.indexOf(other) <= LAYERS.indexOf(own);
}

const imports = new Map();
for (const folder of ["src", "bench"]) {
  for (const name of readdirSync(join(root, folder), { recursive: true })) {
    if (!/\.tsx?$/.test(name)) continue;
    const path = posix.join(folder, name.replaceAll("\\", "/"));
    const { importedFiles } = ts.preProcessFile(readFileSync(join(root, path), "utf8"));
    const relative = importedFiles.filter(({ fileName }) => fileName.startsWith("."));
    const resolve = ({ fileName }) => posix.join(path, "..", fileName.replace(/\.js$/, ".ts"));
    imports.set(path.replace(/\.tsx$/, ".ts"), relative.map(resolve));
  }
}

const faults = [];
const finished = new Set();
function visit(path, trail) {
  if (trail.includes(path)) {
    faults.push(`a circle: ${[...trail.slice(trail.indexOf(path)), path].join(" → ")}`);
  } else if (!finished.has(path)) {
    for (const target of imports.get(path) ?? []) {
      if (!mayImport(path, target)) faults.push(`${path} may not import ${target}`);
      visit(target, [...trail, path]);
    }
    finished.add(path);
  }
}
for (const path of imports.keys()) visit(path, []);
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
