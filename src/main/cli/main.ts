#!/usr/bin/env node
import { hasCode } from "../../shared/errors.js";
import { run } from "./program.js";

for (const stream of [process.stdout, process.stderr]) {
  // A reader such as `head` may close the pipe once it has seen enough.
  stream.on("error", (error) => {
    if (!hasCode(error, "EPIPE")) throw error;
  });
}

process.exitCode = await run(process.argv.slice(2));
