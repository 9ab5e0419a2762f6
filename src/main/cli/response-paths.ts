import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { asVerityError, hasCode, VerityError } from "../../shared/errors.js";

export const STANDARD_INPUT = "-";

export interface ResponseInput {
  readonly path: string;
  /** Unknown for a pipe. */
  readonly sizeBytes: number | undefined;
}

async function listFolder(folder: string): Promise<ResponseInput[]> {
  const inputs: ResponseInput[] = [];
  // Hidden files are the system's own: .DS_Store and the like.
  for (const name of (await readdir(folder)).filter((name) => !name.startsWith(".")).sort()) {
    const path = join(folder, name);
    const entry = await stat(path);
    if (entry.isFile()) inputs.push({ path, sizeBytes: entry.size });
    else if (name === "ranges")
      throw new VerityError(
        "NOT_FOUND",
        `${folder} is a chain folder; its responses are in ${path}`,
      );
  }
  if (inputs.length === 0) throw new VerityError("NOT_FOUND", `${folder} holds no files`);
  return inputs;
}

async function expand(path: string): Promise<ResponseInput[]> {
  if (path === STANDARD_INPUT) return [{ path, sizeBytes: undefined }];
  try {
    const entry = await stat(path);
    return entry.isDirectory()
      ? await listFolder(path)
      : [{ path, sizeBytes: entry.isFile() ? entry.size : undefined }];
  } catch (error) {
    if (hasCode(error, "ENOENT")) throw new VerityError("NOT_FOUND", `${path} does not exist`);
    throw asVerityError(error, "SOURCE_FAILED", `cannot read ${path}`);
  }
}

/** The files that `paths` stand for, in the order to import them. */
export async function listResponses(paths: readonly string[]): Promise<ResponseInput[]> {
  const inputs: ResponseInput[] = [];
  for (const path of paths) inputs.push(...(await expand(path)));
  return inputs;
}
