#!/usr/bin/env node
import { ignore } from "../../shared/async/promises.js";
import { run } from "./program.js";

// Each write to standard output handles its own error, and a failed log write must not stop the
// command.
for (const stream of [process.stdout, process.stderr]) stream.on("error", ignore);

process.exitCode = await run(process.argv.slice(2));
// After Ctrl-C, a write to a reader that has stopped would keep the process alive.
if (process.stdout.writableLength > 0) process.exit();
// Once nothing is left to do, this spares taking the heap apart object by object.
process.once("beforeExit", () => process.exit());
