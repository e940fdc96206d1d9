function [available, version, date] = have_feature_mp_core()
% Keeps runopf on MATPOWER's classic core, where it goes through opf_setup.
[available, version, date] = deal(false, '', '');
end
