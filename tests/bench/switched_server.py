"""`transformers serve`, whose hooks can be taken out and put back. Each line of its input is `on` or `off`, and is
echoed when that is so."""

import gc
import sys
import threading

from infermeter._plugins import plugin

replace = plugin._replace
replaced = []


def note_and_replace(hook, wrap, owner, attribute, found):
    replace(hook, wrap, owner, attribute, found)
    replaced.append((hook, owner, attribute, found, vars(owner)[attribute]))


def obey():
    callbacks = [each for each in gc.callbacks if each.__module__.startswith("infermeter")]
    for line in sys.stdin:
        is_on = line == "on\n"
        # A method may have several hooks, one around another.
        for hook, owner, attribute, bare, hooked in replaced if is_on else reversed(replaced):
            hook.is_on = is_on
            setattr(owner, attribute, hooked if is_on else bare)
        gc.callbacks[:] = [each for each in gc.callbacks if each not in callbacks] + (callbacks if is_on else [])
        print("switched", line, end="", flush=True)


if __name__ == "__main__":
    plugin._replace = note_and_replace
    from transformers.cli.transformers import main

    threading.Thread(target=obey, daemon=True).start()
    main()
