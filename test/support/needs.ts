import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { sharedPath } from "./files.js";

/** Options that skip a test or suite, and tell the reporter why. Under `CI` it runs, and so fails. */
const needs = (what: string, isAvailable: boolean) =>
  isAvailable || process.env.CI ? {} : { skip: true, meta: { lacks: what } };

export type Needs = ReturnType<typeof needs>;

export const needsSharedData = needs(
  "the test data in ../shared",
  existsSync(sharedPath("chains")),
);

/** The tool must be there, and be allowed to do this. */
export const needsTool = (tool: string, ...args: string[]) =>
  needs(`a working ${tool}`, spawnSync(tool, args).status === 0);
