import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Database, OpenOptions, readResponseFile, Tuning } from "../../src/index.js";

export interface EngineSettings {
  readonly workers?: number;
  readonly tuning?: Partial<Tuning>;
}

/** A verity-db, known only by its public API and its command line. */
export interface Build {
  /** The URL of the package's main module. */
  readonly library: string;
  /** The URL of `verity-db/net`, which release 0.1.0 lacks. */
  readonly network: string;
  /** The path of the `verity-db` script. */
  readonly command: string;
  readonly settings: EngineSettings;
}

interface Library {
  openDatabase(options: OpenOptions): Promise<Database>;
  readonly readResponseFile: typeof readResponseFile;
}

export function ownBuild(settings: EngineSettings, changes: EngineSettings = {}): Build {
  return {
    library: new URL("../../../dist/index.js", import.meta.url).href,
    network: new URL("../../../dist/net.js", import.meta.url).href,
    command: fileURLToPath(new URL("../../../dist/main/cli/main.js", import.meta.url)),
    settings: { ...settings, ...changes, tuning: { ...settings.tuning, ...changes.tuning } },
  };
}

export const loadLibrary = ({ library }: Build): Promise<Library> => import(library);

export const loadNetwork = ({ network }: Build): Promise<typeof import("../../src/net.js")> =>
  import(network);

/** Another checkout, with its own defaults. */
export async function readBuild(folder: string): Promise<Build> {
  try {
    const { bin, exports } = JSON.parse(await readFile(resolve(folder, "package.json"), "utf8"));
    const build = {
      library: pathToFileURL(resolve(folder, exports["."].default)).href,
      network: pathToFileURL(resolve(folder, exports["./net"]?.default ?? "none")).href,
      command: resolve(folder, bin["verity-db"]),
      settings: {},
    };
    await loadLibrary(build);
    return build;
  } catch (cause) {
    throw new Error(`${folder} is not a built checkout of verity-db (${cause})`);
  }
}

export async function withBuild<T>(
  build: Build,
  options: Omit<OpenOptions, "verifier" | keyof EngineSettings>,
  use: (db: Database) => Promise<T>,
): Promise<T> {
  const { openDatabase } = await loadLibrary(build);
  const db = await openDatabase({ verifier: "none", ...build.settings, ...options });
  return use(db).finally(() => db.close());
}
