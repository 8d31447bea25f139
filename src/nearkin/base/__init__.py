"""What every other package stands on.

arrays    names for the types of arrays        results   neighbour lists, and their merge
checks    input errors that name their cause   threads   the thread pool
mapped    memory maps and the memory allowed   locks     locks that are safe across a fork
progress  reports from long loops
"""

import time

IMPORTED_AT = time.time()  # a source file that changed after this may differ from the running code
