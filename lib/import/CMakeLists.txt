add_subdirectory(classbench)
add_subdirectory(tc)
add_subdirectory(ovs)
