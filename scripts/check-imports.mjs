// Holds the source to its layers, and refuses circles of imports, those of types included.
import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";

/** The floors of `src/main`, lowest first. A file imports only from its own floor and those before it. */
const FLOORS = `
  engine/metrics.ts engine/events.ts engine/call-limiter.ts
  engine/genesis engine/pool engine/backend engine/store engine/fork-choice
  engine/chain engine/ingest engine/maintenance engine/history engine/open-storage.ts
  node/events.ts node/sync node/gossip node/duties node/signing node/serve
  modules diagnostics database
  http net validator testing cli`
  .trim()
  .split(/\s+/);

/** These use the database through `src/index.ts` alone, as any other program does. */
const CLIENTS = ["http", "net", "validator", "cli"];
const OPEN_TO_CLIENTS = [...CLIENTS, "testing"];

const root = fileURLToPath(new URL("..", import.meta.url));
const floorOf = (path) => FLOORS.find((floor) => `${path}/`.startsWith(`src/main/${floor}/`));

function mayImport(from, to) {
  if (!from.startsWith("src/") || to.startsWith("src/shared/")) return true;
  if (from.startsWith("src/shared/")) return false;
  // The code of one thread imports none of another's.
  const thread = /^src\/(page|workers\/net|workers\/modules\/[^/]+|workers)\//.exec(from)?.[0];
  if (thread) return to.startsWith(thread);
  // An entry point of the package may offer anything.
  if (!from.startsWith("src/main/")) return true;
  const own = floorOf(from);
  const other = floorOf(to);
  if (CLIENTS.includes(own) && !OPEN_TO_CLIENTS.includes(other)) return to === "src/index.ts";
  return other !== undefined && FLOORS.indexOf(other) <= FLOORS.indexOf(own);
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
