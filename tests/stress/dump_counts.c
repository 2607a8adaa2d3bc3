/* Linked into the coverage build with --wrap=_exit: a PE that ends the job keeps its counts. */
void __gcov_dump(void);
_Noreturn void __real__exit(int status);

__attribute__((visibility("hidden"))) _Noreturn void __wrap__exit(int status)
{
    __gcov_dump();
    __real__exit(status);
}
