"""A running METEOR jar, which is asked a line at a time."""

import contextlib
import queue
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from captionbench.core.errors import UserError
from captionbench.scoring.java import JVM_OPTIONS, jar_path, java_failure

METEOR_VERSION = "1.5"
SEPARATOR = " ||| "


class MeteorProcess:
    """Starts the JVM without waiting for it. `timeout_s` bounds the wait for each answer."""

    def __init__(
        self,
        java: Path,
        paraphrases: Path,
        java_options: Sequence[str] = (),
        timeout_s: float = 300,
    ) -> None:
        self._java = java
        self._timeout_s = timeout_s
        jar = jar_path(f"meteor/meteor-{METEOR_VERSION}.jar")
        # Left to find its table itself, METEOR fails in any path with a space or an accent.
        options = ["-", "-", "-stdio", "-l", "en", "-norm", "-a", str(paraphrases)]
        # A file, unlike a pipe, never fills up and blocks the JVM.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [java, *JVM_OPTIONS, *java_options, "-jar", jar, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
            )
        except OSError as error:
            self._stderr.close()
            raise java_failure("METEOR", java, f"could not start ({error.strerror})") from None
        # Threads do the blocking reads and writes, so that a hung JVM cannot hang the caller.
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._write, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def close(self) -> None:
        self._stop()
        self._stderr.close()

    def counts(self, references: Sequence[Sequence[str]], candidates: Sequence[str]) -> list[str]:
        requests = [
            SEPARATOR.join(["SCORE", *map(_as_field, texts), _as_field(candidate)])
            for texts, candidate in zip(references, candidates, strict=True)
        ]
        return self.ask(requests, answers=len(requests))

    def ask(self, requests: Sequence[str], answers: int) -> list[str]:
        if self._process.returncode is not None:
            raise self._failure("is no longer running")
        self._requests.put("".join(f"{line}\n" for line in requests).encode(errors="replace"))
        return [self._next_answer() for _ in range(answers)]

    def _next_answer(self) -> str:
        try:
            line = self._answers.get(timeout=self._timeout_s)
        except queue.Empty:
            raise self._failure(f"gave no answer in {self._timeout_s:g} s") from None
        if line is None:
            raise self._failure("stopped before it answered")
        answer = line.decode(errors="replace").strip()
        if not _is_numbers(answer):
            raise self._failure(f"answered {answer[:200]!r} where numbers were due")
        return answer

    def _write(self, stdin: IO[bytes]) -> None:
        # A broken pipe means that the JVM died, which the reader reports.
        with contextlib.suppress(OSError), stdin:
            while (request := self._requests.get()) is not None:
                stdin.write(request)
                stdin.flush()

    def _read(self, stdout: IO[bytes]) -> None:
        with stdout:
            for line in stdout:
                self._answers.put(line)
        self._answers.put(None)

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._requests.put(None)

    def _failure(self, cause: str) -> UserError:
        # Stopped for good: late answers would be taken for those of the next request.
        self._stop()
        said = b""
        with contextlib.suppress(ValueError):  # `close` came first.
            self._stderr.seek(0)
            said = self._stderr.read()
        return java_failure("METEOR", self._java, cause, said)


def _as_field(text: str) -> str:
    return text.replace("|||", " ").replace("\n", " ").replace("\r", " ")


def _is_numbers(answer: str) -> bool:
    try:
        return bool([float(word) for word in answer.split()])
    except ValueError:
        return False
