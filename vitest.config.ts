import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { skipReporter } from "./test/support/skip-reporter.js";

/** What replaces a module or a global, or measures its whole process. */
const NEEDS_OWN_PROCESS = /\bvi\.(mock|stub|useFakeTimers)|\bwatchMemory\b/;

const isolated = readdirSync(join(import.meta.dirname, "test"), {
  recursive: true,
  encoding: "utf8",
})
  .map((name) => `test/${name.replaceAll("\\", "/")}`)
  .filter((path) => path.endsWith(".test.ts"))
  .filter((path) => NEEDS_OWN_PROCESS.test(readFileSync(join(import.meta.dirname, path), "utf8")));

export default defineConfig(({ mode }) => ({
  plugins: [
    {
      name: "explain-skips",
      // Added here, it joins whichever reporters are chosen. Each project calls this too.
      configureVitest({ vitest, project }) {
        if (project.name === "pooled") vitest.config.reporters.push(skipReporter(vitest));
      },
    },
  ],
  test: {
    tags: [
      { name: "long", description: "Left out of `npm test`, and run by `npm run test:long`." },
    ],
    // Generous, because a time-out here guards against hangs and is no measure of speed.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // One more than CI has cores, since many tests wait for a disk, a timer or a peer.
    maxWorkers: 3,
    // Each child process would parse these certificates as it starts, and no test uses TLS.
    env: { NODE_EXTRA_CA_CERTS: "" },
    projects: [
      // A project does not inherit the mode, which `npm run soak` sets.
      { extends: true, test: { name: "isolated", env: { MODE: mode }, include: isolated } },
      {
        // These files share processes, since loading the engine takes longer than most of them.
        extends: true,
        test: {
          name: "pooled",
          env: { MODE: mode },
          include: ["test/**/*.test.ts"],
          exclude: isolated,
          isolate: false,
          restoreMocks: true,
        },
      },
    ],
  },
}));
