"""What Python 3.8 to 3.15 dropped. Written by tools/stdlib_names.py: do not edit."""

# The version, the module (- for the top level), and the names that it lost.
TABLE = """\
3.8 - macpath
3.8 asyncio.base_futures CancelledError Error InvalidStateError TimeoutError
3.8 asyncio.events SendfileNotAvailableError
3.8 asyncio.futures CancelledError InvalidStateError TimeoutError
3.8 asyncio.streams IncompleteReadError LimitOverrunError
3.8 calendar monthlen nextmonth prevmonth
3.8 cgi escape parse_qs parse_qsl
3.8 codecs unicode_internal_decode unicode_internal_encode
3.8 encodings cp65001 unicode_internal
3.8 keyword main
3.8 multiprocessing semaphore_tracker
3.8 platform DEV_NULL dist linux_distribution popen
3.8 sqlite3 Cache Statement
3.8 sqlite3.dbapi2 Cache Statement
3.8 sre_parse Pattern
3.8 sys get_coroutine_wrapper set_coroutine_wrapper
3.8 tarfile filemode
3.8 time clock
3.8 tokenize Bracket Operator
3.8 unittest.mock BaseExceptions
3.9 - dummy_threading
3.9 aifc openfp
3.9 base64 decodestring encodestring
3.9 encodings mac_centeuro
3.9 fractions gcd
3.9 plistlib Data readPlist readPlistFromBytes writePlist writePlistToBytes
3.9 sunau openfp
3.9 sys callstats getcheckinterval setcheckinterval
3.9 wave openfp
3.10 - formatter parser symbol
3.10 collections AsyncGenerator AsyncIterable AsyncIterator Awaitable ByteString Callable Collection Container
3.10 collections Coroutine Generator Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping
3.10 collections MutableSequence MutableSet Reversible Sequence Set Sized ValuesView
3.10 distutils.command bdist_wininst
3.10 distutils.command.install WINDOWS_SCHEME
3.10 http.client MAXAMOUNT
3.10 pathlib nt supports_symlinks
3.10 pdb getsourcelines
3.10 sqlite3.dbapi2 OptimizedUnicode
3.10 unicodedata ucnhash_CAPI
3.11 - binhex
3.11 asyncio coroutine
3.11 asyncio.coroutines CoroWrapper coroutine
3.11 binascii a2b_hqx b2a_hqx rlecode_hqx rledecode_hqx
3.11 ctypes.macholib.dyld test_dyld_find
3.11 ctypes.macholib.dylib test_dylib_info
3.11 ctypes.macholib.framework test_framework_info
3.11 distutils.command bdist_msi
3.11 email.contentmanager maintype subtype typ
3.11 email.quoprimime c
3.11 gettext bind_textdomain_codeset ldgettext ldngettext lgettext lngettext
3.11 http.cookiejar month vals_sorted_by_key
3.11 importlib.readers remove_duplicates
3.11 inspect ArgSpec formatargspec getargspec k mod_dict v
3.11 json.encoder i
3.11 lib2to3.pgen2.grammar line name op
3.11 locale k v
3.11 modulefinder EXTENDED_ARG IMPORT_NAME LOAD_CONST STORE_GLOBAL STORE_NAME STORE_OPS
3.11 multiprocessing.managers view_type view_types
3.11 multiprocessing.process name signum
3.11 smtpd MailmanProxy
3.11 sre_constants CALL
3.11 sre_parse Verbose
3.11 tokenize t u
3.11 urllib.parse MAX_CACHE_SIZE
3.12 - asynchat asyncore distutils imp smtpd
3.12 base64 test
3.12 configparser SafeConfigParser
3.12 dis hasnargs
3.12 importlib find_loader
3.12 importlib.abc Finder
3.12 importlib.metadata Deprecated DeprecatedList SelectableGroups
3.12 importlib.util module_for_loader set_loader set_package
3.12 io OpenWrapper
3.12 locale format
3.12 multiprocessing.connection CHALLENGE FAILURE WELCOME
3.12 opcode hasnargs
3.12 pkgutil ImpImporter ImpLoader
3.12 sqlite3 OptimizedUnicode enable_shared_cache
3.12 sqlite3.dbapi2 enable_shared_cache
3.12 sre_parse expand_template
3.12 ssl RAND_pseudo_bytes match_hostname wrap_socket
3.12 unittest load_tests
3.12 webbrowser Galeon Grail Netscape
3.12 zipfile FastLookup
3.13 - aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev pipes sndhdr spwd sunau
3.13 - telnetlib uu xdrlib
3.13 configparser LegacyInterpolation
3.13 dis FORMAT_VALUE FORMAT_VALUE_CONVERTERS MAKE_FUNCTION MAKE_FUNCTION_FLAGS spec_op specialized
3.13 importlib.metadata DeprecatedTuple
3.13 importlib.resources Resource
3.13 locale resetlocale
3.13 opcode ENABLE_SPECIALIZATION MAX_PSEUDO_OPCODE MIN_PSEUDO_OPCODE is_pseudo oplists
3.13 re T TEMPLATE template
3.13 sre_compile SRE_FLAG_TEMPLATE
3.13 sre_constants SRE_FLAG_TEMPLATE
3.13 sre_parse SRE_FLAG_TEMPLATE
3.13 tkinter tix
3.13 token ASYNC AWAIT
3.13 tokenize ASYNC AWAIT StopTokenizing
3.13 turtle settiltangle
3.13 typing io re
3.13 unittest findTestCases getTestCaseNames makeSuite
3.13 unittest.loader findTestCases getTestCaseNames makeSuite
3.14 ast Bytes Ellipsis NameConstant Num Str
3.14 asyncio AbstractChildWatcher FastChildWatcher MultiLoopChildWatcher PidfdChildWatcher SafeChildWatcher
3.14 asyncio ThreadedChildWatcher get_child_watcher set_child_watcher
3.14 asyncio.events AbstractEventLoopPolicy BaseDefaultEventLoopPolicy get_child_watcher set_child_watcher
3.14 asyncio.unix_events AbstractChildWatcher BaseChildWatcher DefaultEventLoopPolicy FastChildWatcher
3.14 asyncio.unix_events MultiLoopChildWatcher PidfdChildWatcher SafeChildWatcher ThreadedChildWatcher
3.14 dis LOAD_CONST RETURN_CONST
3.14 importlib.abc ResourceReader Traversable TraversableResources
3.14 multiprocessing.reduction ACKNOWLEDGE
3.14 pkgutil find_loader get_loader
3.14 pty master_open slave_open
3.14 sqlite3 version version_info
3.14 sqlite3.dbapi2 version version_info
3.14 tokenize main
3.14 urllib.parse Quoter
3.14 urllib.request FancyURLopener MAXFTPCACHE URLopener ftpcache
3.15 - sre_compile sre_constants sre_parse
3.15 cProfile label main
3.15 collections heapq
3.15 ctypes SetPointerType
3.15 glob glob0 glob1
3.15 http.server CGIHTTPRequestHandler
3.15 importlib.metadata DeprecatedNonAbstract
3.15 pathlib DirEntryInfo PathInfo copy_info magic_open
3.15 platform java_ver
3.15 typing no_type_check_decorator
"""
