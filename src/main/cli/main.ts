#!/usr/bin/env node
import { ignore } from "../../shared/async.js";
import { run } from "./program.js";

// Each write to standard output answers for itself, and a log that is lost must stop nothing.
for (const stream of [process.stdout, process.stderr]) stream.on("error", ignore);

process.exitCode = await run(process.argv.slice(2));
