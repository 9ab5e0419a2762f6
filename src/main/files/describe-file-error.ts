import { getSystemErrorMap } from "node:util";
import { hasCode, messageOf } from "../../shared/errors.js";

/** Why a file operation failed, without the code, the call and the path that Node's message adds. */
export function reasonOf(error: unknown): string {
  if (hasCode(error, "EISDIR")) return "it is a folder, not a file";
  if (hasCode(error, "ENOTDIR")) return "a part of the path is a file, not a folder";
  const { errno = 0 } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? messageOf(error);
}
