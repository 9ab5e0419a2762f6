import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { fileDigests } from "../../support/files.js";
import { withFlip } from "./cases.js";

export const SEGMENT = /\.segment$/;

/** The paths of the chain store's files, in the order of their names. */
export const chainFiles = (datadir: string, name = /./) =>
  readdirSync(join(datadir, "chain"), { recursive: true, encoding: "utf8" })
    .filter((file) => name.test(file))
    .sort()
    .map((file) => join(datadir, "chain", file));

export const segmentBytes = (datadir: string) =>
  chainFiles(datadir, SEGMENT).reduce((sum, path) => sum + statSync(path).size, 0);

export const chainDigests = (datadir: string) => fileDigests(join(datadir, "chain"));

export function flipByte(random: Random, path: string, at?: number): void {
  writeFileSync(path, withFlip(random, readFileSync(path), at));
}
