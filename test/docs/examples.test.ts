// Runs the examples of each page in order, in one scratch folder where the package is installed.
// A block's first line may be a comment that changes what happens to it:
//   `// Fragment…` or `# Fragment…`   it is not run
//   `// name.ext` or `# name.ext`     it is saved under that name for later blocks, and not run
// Otherwise `js` and `ts` blocks are programs, and so are `sh` blocks that call verity-db, less
// their lines that start with `npm` or `git`, which set up a checkout.
import { spawnSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect } from "vitest";
import { cliPath } from "../support/cli.js";
import { projectRoot, scratchFolder } from "../support/files.js";
import { sampled } from "../support/sampled.js";

const FENCE = /^```(\w*).*\n([\s\S]*?)^```$/gm;
const FRAGMENT = /^(\/\/|#) Fragment\b/;
const FILE_NAME = /^(?:\/\/|#) ([\w/-]+\.\w+)\n/;
const CALLS_CLI = /(^|[\s(])verity-db [a-z-]/m;
const HANG_MS = 150_000;

function examplesOf(page: string) {
  return [...readFileSync(join(projectRoot, page), "utf8").matchAll(FENCE)]
    .map(([, language, code]) => ({
      language: language!,
      code: code!,
      file: FILE_NAME.exec(code!)?.[1],
    }))
    .filter(({ code }) => !FRAGMENT.test(code))
    .filter(
      ({ language, code, file }) =>
        file || ["js", "ts"].includes(language) || (language === "sh" && CALLS_CLI.test(code)),
    );
}

function createProject(): string {
  const folder = scratchFolder();
  const modules = join(folder, "node_modules");
  mkdirSync(join(modules, ".bin"), { recursive: true });
  symlinkSync(projectRoot, join(modules, "verity-db"));
  for (const scope of ["@types", "@bytecodealliance"])
    symlinkSync(join(projectRoot, "node_modules", scope), join(modules, scope));
  writeFileSync(join(modules, ".bin/verity-db"), '#!/bin/sh\nexec node "$VERITY_DB_CLI" "$@"\n', {
    mode: 0o755,
  });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  for (const name of ["examples", "build", "wit"])
    cpSync(join(projectRoot, name), join(folder, name), { recursive: true });
  return folder;
}

const pages = ["README.md", ...readdirSync(join(projectRoot, "docs")).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith(".md") && existsSync(join(projectRoot, page)))
  .filter((page) => examplesOf(page).length > 0);

sampled(pages)(
  "the examples of %s run",
  (page) => {
    const cwd = createProject();
    const PATH = [join(cwd, "node_modules/.bin"), dirname(process.execPath), process.env.PATH].join(
      delimiter,
    );
    const env = { ...process.env, PATH, VERITY_DB_CLI: cliPath };
    for (const [at, { language, code, file }] of examplesOf(page).entries()) {
      const run = (command: string, ...args: string[]) => {
        const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, timeout: HANG_MS });
        expect(status, `${code}\n${stdout}\n${stderr}`).toBe(0);
      };
      const path = join(cwd, file ?? `example-${at}.${language}`);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, language === "sh" ? code.replace(/^(npm|git) .*$/gm, "") : code);
      if (file) continue;
      if (language === "ts") {
        const flags = "--strict --skipLibCheck --module nodenext --target es2022 --types node";
        run(
          "node",
          join(projectRoot, "node_modules/typescript/bin/tsc"),
          ...flags.split(" "),
          path,
        );
      }
      if (language === "sh") run("bash", "-euo", "pipefail", path);
      else run("node", path.replace(/\.ts$/, ".js"));
    }
  },
  600_000,
);
