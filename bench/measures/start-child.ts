// Times one start of Node. Starting it from the harness would add the time to fork all its memory.
import { execFileSync } from "node:child_process";

const args: string[] = JSON.parse(process.argv[2] ?? "");
const startedMs = performance.now();
execFileSync(process.execPath, args);
process.stdout.write(String(performance.now() - startedMs));
