package rmmrs.cli;

import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/** An expected failure, whose message is all that the user needs. */
final class CommandFailure extends RuntimeException {
  private static final long serialVersionUID = 1L;

  final int exitCode;

  CommandFailure(int exitCode, String message) {
    super(message);
    this.exitCode = exitCode;
  }

  static CommandFailure inFile(Path file, String cause) {
    return new CommandFailure(ExitCode.FILE, file + ": " + cause);
  }

  static CommandFailure atLine(Path file, long line, String cause) {
    return inFile(file, "line " + line + ": " + cause);
  }

  static CommandFailure ofIo(Path file, String verb, IOException e) {
    String reason = e instanceof FileSystemException ? ((FileSystemException) e).getReason() : e.getMessage();
    if (e instanceof NoSuchFileException) {
      reason = "no such file or folder";
    } else if (e instanceof AccessDeniedException) {
      reason = "permission denied";
    }
    return inFile(file, "cannot be " + verb + ": " + (reason == null ? e.toString() : reason));
  }
}
